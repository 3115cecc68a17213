"""Dental knowledge: labels, names, colours, reference sizes and arch numbering."""
