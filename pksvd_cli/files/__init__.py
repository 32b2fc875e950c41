"""Images and dictionaries. The only user of codecs."""
