"""Deep features: a pretrained encoder's feature map, computed once per lesion and averaged over each outline."""
