"""Foundations that every layer uses: settings, keys, errors, stored values and the kernel compiler."""
