"""The formats that a record is recognised as by its keys. To add one, write a file like these and register it."""
