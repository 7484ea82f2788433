"""Images and videos with the boxes, names and ids of their predictions drawn on them."""
