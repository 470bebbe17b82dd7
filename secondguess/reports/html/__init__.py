"""A result as one self-contained page. A kind of result adds its sections in `catalogue`."""
