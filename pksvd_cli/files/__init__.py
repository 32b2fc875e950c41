"""Images, dictionaries and atomic writes. The only user of codecs."""
