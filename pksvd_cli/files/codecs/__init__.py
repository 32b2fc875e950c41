"""One module for each format, with `open_image(stream)` and `write_image(series, stream)`."""
