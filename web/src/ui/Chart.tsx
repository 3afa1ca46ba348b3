import { useEffect, useRef } from "react";
import uPlot from "uplot";
import "uplot/dist/uPlot.min.css";
import { timeOfDay } from "./format";
import { type Tone, colour, theme } from "./theme";

type Props = {
  label: string;
  timesMs: number[];
  series: { label: string; tone: Tone; values: (number | null)[] }[];
  bars?: boolean;
};

/** Values over time. It fills its parent's width. */
export function Chart({ label, timesMs, series, bars }: Props) {
  const box = useRef<HTMLDivElement>(null);
  const plot = useRef<uPlot>(null);
  const scheme = theme.useValue();
  const looks = JSON.stringify(series.map(({ label, tone }) => ({ label, tone })));

  useEffect(() => {
    if (!box.current) return;
    const lines = { stroke: colour("line"), width: 1 };
    const axis = { stroke: colour("muted"), grid: lines, ticks: lines, font: "11px system-ui, sans-serif" };
    const drawn = (JSON.parse(looks) as Props["series"]).map(({ label, tone }) => ({
      label,
      stroke: colour(tone),
      spanGaps: true,
      ...(bars
        ? { fill: colour(tone), paths: uPlot.paths.bars?.({ size: [0.8, 14, 3] }), points: { show: false } }
        : { width: 1.5 }),
    }));
    const options: uPlot.Options = {
      width: 300,
      height: 100,
      ms: 1,
      legend: { live: false, show: drawn.length > 1 },
      cursor: { show: false },
      scales: {
        x: { range: (_, min, max) => [min - Math.max((max - min) / 30, 1000), max + Math.max((max - min) / 30, 1000)] },
        y: bars ? { range: (_, min, max) => [Math.min(min, 0), Math.max(max, 1)] } : {},
      },
      axes: [
        {
          ...axis,
          size: 26,
          space: 80,
          values: (_, times, __, ___, stepMs) =>
            times.map((time) => (stepMs < 43_200_000 ? timeOfDay(time) : new Date(time).toLocaleDateString())),
        },
        { ...axis, size: 46, ...(bars && { incrs: [1, 2, 5, 10, 20, 50, 100, 500, 1e3, 1e4, 1e5, 1e6] }) },
      ],
      series: [{}, ...drawn],
    };
    const chart = (plot.current = new uPlot(options, [[], ...drawn.map(() => [])], box.current));
    const sizes = new ResizeObserver(([entry]) => {
      if (!entry) return;
      // The legend takes more lines in a narrow box.
      const legendHeight = chart.root.querySelector(".u-legend")?.clientHeight ?? 0;
      chart.setSize({ width: entry.contentRect.width, height: entry.contentRect.height - legendHeight });
    });
    sizes.observe(box.current);
    return () => {
      sizes.disconnect();
      chart.destroy();
    };
  }, [looks, bars, scheme]);

  useEffect(() => plot.current?.setData([timesMs, ...series.map(({ values }) => values)]));

  return <div ref={box} className="chart" role="img" aria-label={label} />;
}
