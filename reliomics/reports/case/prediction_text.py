"""The wording of a classifier's prediction, which the page, the PDF and the console share."""

from reliomics.predictors.class_prediction import ClassPrediction, ClassProbability
from reliomics.reports.page import format_number


def format_probability(probability: float) -> str:
    """Format a probability as a percentage, without rounding it to 0% or 100%."""
    return "<1%" if probability < 0.01 else ">99%" if probability > 0.99 else format_number(probability, ".0%")


def format_outline_range(probability: ClassProbability) -> str:
    """Format the 5th to the 95th percentile of a probability over the sampled outlines."""
    return f"{format_probability(probability.p05)} to {format_probability(probability.p95)}"


def describe_prediction(prediction: ClassPrediction) -> str:
    """Give the predicted class and the probability in two sentences."""
    probability, target = prediction.probability, prediction.target
    threshold = (
        "" if prediction.threshold is None else f", and the threshold is {format_probability(prediction.threshold)}"
    )
    return (
        f"The predicted class of {target} is {prediction.predicted_class}. The probability that {target} is "
        f"{probability.name} is {format_probability(probability.value)} ({format_outline_range(probability)} over the "
        f"outlines){threshold}."
    )
