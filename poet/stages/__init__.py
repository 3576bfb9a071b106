"""The stages that recipes are made of. Those that belong to one family of recipes are in its subpackage."""
