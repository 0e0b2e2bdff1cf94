"""Turns files, Python objects and raw text into treebanks. reading.py is the way in."""
