"""The built-in pruners, written against the public API as any plug-in would be."""
