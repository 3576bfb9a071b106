"""Write the files that users ask for, without overwriting their own."""
