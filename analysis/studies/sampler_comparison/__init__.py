"""The efficiency and agreement of the samplers on one data set."""
