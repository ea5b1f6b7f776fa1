export interface Bar {
  /** From 0 to 1. */
  readonly share: number;
  readonly label: string;
}

export interface Chart {
  readonly title: string;
  readonly columns: readonly string[];
  /** The first row is highlighted. Each has one bar for each column. */
  readonly rows: readonly { readonly name: string; readonly bars: readonly Bar[] }[];
}

const [MARGIN, NAME_WIDTH, BAR_WIDTH, GAP, HEADER_HEIGHT, ROW_HEIGHT, BAR_HEIGHT] = [16, 190, 116, 12, 84, 26, 20];

const text = (x: number, y: number, content: string, weight: number = 400): string =>
  `<text x="${x}" y="${y}" font-weight="${weight}">${content}</text>`;

const rect = (x: number, y: number, width: number, fill: string): string =>
  `<rect x="${x}" y="${y}" width="${Math.round(width)}" height="${BAR_HEIGHT}" fill="${fill}"/>`;

const leftOf = (column: number): number => MARGIN + NAME_WIDTH + column * (BAR_WIDTH + GAP);

/** A grid of bars, as SVG. It has its own background, so that it is readable on a dark page. */
export function drawChart({ title, columns, rows }: Chart): string {
  const headers = columns.flatMap((name, column) => {
    const words = name.split(' ');
    return [words.slice(0, 2), words.slice(2)].map((line, at) => text(leftOf(column), 58 + 16 * at, line.join(' ')));
  });
  const body = rows.flatMap(({ name, bars }, row) => {
    const top = HEADER_HEIGHT + row * ROW_HEIGHT;
    const [weight, colour] = row === 0 ? [700, '#6fc2ff'] : [400, '#b8c0cc'];
    return [
      text(MARGIN, top + 15, name, weight),
      ...bars.flatMap(({ share, label }, column) => [
        rect(leftOf(column), top, BAR_WIDTH, '#f2f4f7'),
        rect(leftOf(column), top, BAR_WIDTH * Math.min(share, 1), colour),
        text(leftOf(column) + 6, top + 15, label, weight),
      ]),
    ];
  });
  const size = `width="${leftOf(columns.length) - GAP + MARGIN}" height="${HEADER_HEIGHT + rows.length * ROW_HEIGHT + MARGIN}"`;
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" ${size} font-family="system-ui, sans-serif" font-size="13" fill="#1c2430">`,
    `<title>${title}</title>`,
    `<rect ${size} fill="#fff"/>`,
    text(MARGIN, 28, title, 700),
    ...headers,
    ...body,
    '</svg>\n',
  ].join('\n');
}
