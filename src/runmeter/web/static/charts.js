// Draws the data of web/charts.py. Exact figures come as text; the numbers here are only heights.

const format = (options) => new Intl.NumberFormat("en-US", options).format;
const short = { notation: "compact", maximumSignificantDigits: 3 };
const usd = { style: "currency", currency: "USD" };
const wholeDollars = format({ ...short, ...usd });
const cents = format({ ...usd, maximumFractionDigits: 9 });
const AXES = {
  usd: (value) => (Number.isInteger(value) ? wholeDollars : cents)(value),
  count: format(short),
  share: format({ style: "percent", maximumSignificantDigits: 3 }),
  ms: (value) => (value && value < 1000 ? `${value} ms` : `${value / 1000} s`),
};

function colour(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
}

function dataset(series, kind) {
  const own = colour(series.colour);
  const shared = { label: series.label, data: series.values, borderColor: own };
  if (kind === "bar") {
    return { ...shared, backgroundColor: own, maxBarThickness: 56, categoryPercentage: 0.9 };
  }
  const isAlone = (i) => series.values[i - 1] == null && series.values[i + 1] == null;
  return {
    ...shared,
    backgroundColor: `${own}22`,
    pointBackgroundColor: own,
    pointRadius: ({ dataIndex }) => (isAlone(dataIndex) ? 2 : 0),
    borderWidth: 2,
    cubicInterpolationMode: "monotone",
    fill: true,
  };
}

// A piece of a bar leads to its own runs, and anywhere else in the column to all of them.
function linkAt(chart, event, data) {
  const find = (mode, intersect) => chart.getElementsAtEventForMode(event, mode, { intersect });
  const [piece] = find("nearest", true);
  if (piece) return data.series[piece.datasetIndex].links[piece.index];
  return data.links[find("index", false)[0]?.index];
}

function tooltip(data) {
  return {
    filter: (item) => item.raw !== null,
    boxPadding: 4,
    padding: 10,
    callbacks: {
      title: ([item]) => (item ? data.titles[item.dataIndex] : ""),
      label: ({ dataset, datasetIndex, dataIndex }) =>
        `${dataset.label}: ${data.series[datasetIndex].texts[dataIndex]}`,
      footer: ([item]) => data.footers?.[item?.dataIndex] ?? "",
    },
  };
}

function draw(canvas) {
  const data = JSON.parse(canvas.dataset.chart);
  const axis = { stacked: data.kind === "bar", border: { display: false } };
  new Chart(canvas, {
    type: data.kind,
    data: { labels: data.ticks, datasets: data.series.map((each) => dataset(each, data.kind)) },
    options: {
      animation: false,
      maintainAspectRatio: false,
      interaction: { mode: "index", intersect: false },
      onClick(event, _, chart) {
        const link = linkAt(chart, event, data);
        if (link) location.assign(link);
      },
      plugins: { legend: { display: false }, tooltip: tooltip(data) },
      scales: {
        x: { ...axis, grid: { display: false }, ticks: { maxRotation: 0, autoSkipPadding: 24 } },
        y: {
          ...axis,
          beginAtZero: true,
          grid: { color: colour("line"), drawTicks: false },
          ticks: { maxTicksLimit: 6, padding: 6, callback: (value) => AXES[data.unit](value) },
        },
      },
    },
  });
}

export function drawCharts() {
  Object.values(Chart.instances).forEach((chart) => chart.destroy());
  Chart.defaults.color = colour("muted");
  Chart.defaults.font.family = getComputedStyle(document.body).fontFamily;
  Chart.defaults.font.size = 11;
  document.querySelectorAll("canvas[data-chart]").forEach(draw);
}
