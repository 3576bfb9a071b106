"""The walker's fused loops, in which the policy runs inside the physics kernel."""
