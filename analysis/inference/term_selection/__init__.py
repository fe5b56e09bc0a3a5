"""Selecting the terms of preset `auto` that a data set needs, from pilot fits."""
