"""Classification: predicting a label from the features of a study."""
