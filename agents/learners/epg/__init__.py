"""The inner loop of evolved policy gradients."""
