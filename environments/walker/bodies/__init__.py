"""Body genes: a tree of limbs, its mutations, and its assembly into rigid parts and hinges."""
