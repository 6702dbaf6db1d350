"""Live processing of cameras."""
