# The default preset, under the name that pairs with poet-es.
extends: poet
