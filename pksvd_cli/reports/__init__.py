"""Records as text, JSON, CSV and HTML, and pictures of dictionaries."""
