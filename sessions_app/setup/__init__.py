"""The settings of a running installation: following the file, editing it, and trying them out."""
