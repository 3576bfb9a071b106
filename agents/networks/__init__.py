"""Networks, and the parts that surround one: action distributions, the critic and the normaliser."""
