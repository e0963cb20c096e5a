"""The convolutional filters that IBSI standardised in its second chapter (Whybra et al., Radiology 2024)."""
