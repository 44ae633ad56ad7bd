"""What the two dashboards share. Facts are solid lines, estimates dashed, and ranges shaded."""

from grafana_foundation_sdk.builders import common, dashboard, table, timeseries
from grafana_foundation_sdk.models import common as shared
from grafana_foundation_sdk.models import dashboard as model

from monitor.metrics.catalogue import METRICS

Style = list[model.DynamicConfigValue]

_MORE = "mcc npv false_positive_rate balanced_accuracy reviewed_precision"
MORE_FIGURES = [METRICS[x] for x in [*_MORE.split(), "precision_by_amount", "recall_by_amount"]]


def style(colour: str | None = None, **custom: object) -> Style:
    values = [model.DynamicConfigValue(f"custom.{key}", value) for key, value in custom.items()]
    fixed = model.DynamicConfigValue("color", {"mode": "fixed", "fixedColor": colour})
    return [*values, *([fixed] if colour else [])]


DASHES = {"fill": "dash", "dash": [6, 6]}
ESTIMATE = style("orange", lineStyle=DASHES)
BASELINE = style("text", lineStyle={"fill": "dot", "dash": [0, 6]}, lineWidth=1)


def edge(colour: str = "blue") -> Style:
    return style(colour, lineWidth=0, showPoints="never")


EDGE = edge()


def band(down_to: str, colour: str = "blue") -> Style:
    return edge(colour) + style(fillBelowTo=down_to, fillOpacity=15)


def board(
    uid: str, title: str, datasource: model.DataSourceRef, other: tuple[str, str]
) -> dashboard.Dashboard:
    """`other` is the title and uid of the other dashboard, whose link keeps the model."""
    variable = (
        dashboard.DatasourceVariable("datasource").label("Data source").type(datasource.type_val)
    )
    link = dashboard.DashboardLink(other[0]).type(model.DashboardLinkType.LINK)
    return (
        dashboard.Dashboard(title)
        .uid(uid)
        .tags(["afterscore"])
        .tooltip(model.DashboardCursorSync.CROSSHAIR)
        .link(link.url(f"/d/{other[1]}?${{model:queryparam}}"))
        .with_variable(variable)
    )


def choice(name: str, query: str, datasource: model.DataSourceRef) -> dashboard.QueryVariable:
    return (
        dashboard.QueryVariable(name)
        .label(name.capitalize())
        .datasource(datasource)
        .query(query)
        .refresh(model.VariableRefresh.ON_DASHBOARD_LOAD)
        .sort(model.VariableSort.ALPHABETICAL_ASC)
    )


def one_of(name: str, *values: str) -> dashboard.CustomVariable:
    """The first is the default."""
    options = [model.VariableOption(value == values[0], value, value) for value in values]
    variable = dashboard.CustomVariable(name).label(name.capitalize())
    return variable.values(",".join(values)).options(options).current(options[0])


def lines(title: str, text: str, unit: str, width: int = 12) -> timeseries.Panel:
    legend = common.VizLegendOptions().show_legend(True).placement(shared.LegendPlacement.BOTTOM)
    return (
        timeseries.Panel()
        .title(title)
        .description(text)
        .unit(unit)
        .min(0)
        .span(width)
        .height(8)
        .line_width(2)
        .legend(legend.display_mode(shared.LegendDisplayMode.LIST))
        .tooltip(common.VizTooltipOptions().mode(shared.TooltipDisplayMode.MULTI))
    )


def grid(title: str, text: str, width: int = 12, height: int = 8) -> table.Panel:
    return table.Panel().title(title).description(text).span(width).height(height)


def unit(name: str) -> Style:
    return [model.DynamicConfigValue("unit", name)]


def step(name: str, **options: object) -> model.DataTransformerConfig:
    return model.DataTransformerConfig(id_val=name, options=options)


def red_from(value: float) -> dashboard.ThresholdsConfig:
    steps = [model.Threshold(None, "green"), model.Threshold(value, "red")]
    return dashboard.ThresholdsConfig().mode(model.ThresholdsMode.ABSOLUTE).steps(steps)
