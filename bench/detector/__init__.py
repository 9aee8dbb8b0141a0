"""A saved model, and its two uses: labelling segments and scanning a long record."""
