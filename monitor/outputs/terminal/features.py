"""A ranking of features as text."""

from monitor.analysis.features import FeatureRanking
from monitor.core.features import FeatureDrift
from monitor.outputs.terminal.columns import align
from monitor.outputs.wording.alerts import change_in_words
from monitor.outputs.wording.plain import printable, share


def tabulate_features(model: str, found: FeatureRanking) -> str:
    days, unusual = found.days, len(found.unusual)
    reference = max(feature.reference_days for feature in found.features)
    heading = f"{model}, {days[0]}..{days[-1]}, against up to {reference} normal days before"
    if any(feature.change for feature in found.features):
        heading += f": {unusual or 'none'} of {len(found.features)} unusual"
    rows = [["feature", "unusual", "surprise", "PSI", "missing", "usually"]]
    rows += map(_row, found.features)
    notes = [f"{x.feature}: {change_in_words(x)}." for x in found.unusual]
    legend = ["surprise: the change, as a multiple of what is normal for it. Over 1 is unusual."]
    if found.is_partial:
        legend.append(
            "Of a day that is not whole, only what its other hours could not even out is unusual."
        )
    parts = [
        printable(heading),
        align(rows, 2),
        "\n".join(map(printable, notes)),
        "\n".join(legend),
    ]
    return "\n\n".join(filter(None, parts))


def _row(found: FeatureDrift) -> list[str]:
    return [
        found.feature,
        {True: "yes", False: "no", None: "not known"}[found.is_unusual],
        f"{found.change.surprise:.1f}" if found.change else "",
        "" if found.psi is None else f"{found.psi:.3f}",
        *(
            "" if x is None else share(x)
            for x in (found.missing_rate, found.reference_missing_rate)
        ),
    ]
