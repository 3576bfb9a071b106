from poet.cli import main

main()
