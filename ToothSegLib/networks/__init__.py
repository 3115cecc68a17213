"""Neural networks. Attribute names are weight keys in stored models, so they must not change."""
