"""Reading and writing any file safely, whatever it holds: atomic writes, permissions and `.npz` archives."""
