// Prints the table that a panel, given as JSON, makes of four cells that come in no order.
require("global-jsdom")();
const grafana = require("@grafana/data");

const panel = JSON.parse(process.argv[2]);
const cells = grafana.toDataFrame({
  fields: [
    { name: "actual", type: "string", values: ["b", "007", "b", "007"] },
    { name: "predicted", type: "string", values: ["007", "b", "b", "007"] },
    { name: "Value", type: "number", values: [1000, 2000, 3000, 4000] },
  ],
});
const steps = Object.values(grafana.standardTransformers);
const known = [...new Map(steps.map((step) => [step.id, step])).values()];
grafana.standardTransformersRegistry.setInit(() =>
  known.map((step) => ({ id: step.id, name: step.name, transformation: step })),
);

grafana.transformDataFrame(panel.transformations, [cells]).subscribe(([table]) => {
  const columns = table.fields.map((field) => {
    const overrides = panel.fieldConfig.overrides.filter(({ matcher }) =>
      grafana.getFieldMatcher(matcher)(field, table, [table]),
    );
    const own = overrides.flatMap((x) => x.properties).map(({ id, value }) => [id, value]);
    const config = { ...panel.fieldConfig.defaults, ...Object.fromEntries(own) };
    const display = grafana.getDisplayProcessor({ field: { ...field, config }, theme: grafana.createTheme() });
    return [field.name, ...field.values.map((value) => display(value).text)];
  });
  console.log(JSON.stringify(columns[0].map((_, row) => columns.map((column) => column[row]))));
  process.exit();
});
