// Draws the selected kernel's heat maps. They are stored as numbers, a tenth the size of their markup.

/**
 * Counters that are laid out alike: the labels of rows and columns, and each counter's cells, row after row.
 * @typedef {{rows: string[], columns: string[], axis: string, counters: [string, (number | null)[]][]}} Maps
 */

/** The least distance from the mean that gets the full colour, so that an even spread looks even. */
const LEAST_RANGE = 0.25;
const compact = new Intl.NumberFormat('en', { notation: 'compact', maximumSignificantDigits: 3 });

/**
 * The counter last picked for each layout. It stays when another kernel is selected, and holds for both runs.
 * @type {Map<string | undefined, string>}
 */
const picked = new Map();

/** @type {(tag: string, text: string) => HTMLElement} */
const element = (tag, text) => Object.assign(document.createElement(tag), { textContent: text });

/** @type {(figure: HTMLElement) => void} */
function draw(figure) {
  /** @type {Maps} */
  const maps = JSON.parse(figure.dataset.maps ?? '');
  const [name, values] = maps.counters.find(([name]) => name === picked.get(figure.dataset.layout)) ?? maps.counters[0];
  const picker = /** @type {HTMLSelectElement} */ (figure.querySelector('select'));
  if (!picker.length) picker.append(...maps.counters.map(([name]) => new Option(name)));
  picker.value = name;
  picker.onchange = () => {
    picked.set(figure.dataset.layout, picker.value);
    drawAll();
  };

  // Harvested units count nothing, and would drag the mean down.
  const counted = values.flatMap(value => (value ? [value] : []));
  const mean = counted.reduce((sum, value) => sum + value, 0) / counted.length;
  const range = Math.max(LEAST_RANGE, ...counted.map(value => Math.abs(value / mean - 1)));

  const grid = document.createElement('table');
  grid.createTHead().insertRow().append(...[maps.axis, ...maps.columns].map(label => element('th', label)));
  const cells = grid.createTBody();
  maps.rows.forEach((label, row) => {
    const line = cells.insertRow();
    line.append(element('th', label));
    for (const value of values.slice(row * maps.columns.length, (row + 1) * maps.columns.length)) {
      const cell = line.appendChild(element('td', value === null ? '–' : compact.format(value)));
      cell.dataset.value = String(value ?? '');
      if (!value) {
        cell.className = 'idle';
        continue;
      }
      const excess = value / mean - 1;
      const strength = Math.min(1, Math.abs(excess) / (excess > 0 ? range : Math.min(range, 1)));
      cell.style.background = `color-mix(in oklab, var(${excess > 0 ? '--hot' : '--cold'}) ${100 * strength}%, var(--well))`;
      cell.title = `${value.toLocaleString('en')}: ${(value / mean).toFixed(2)} times the mean`;
    }
  });
  figure.querySelector('.scroll')?.replaceChildren(grid);

  const idle = values.filter(value => value === 0).length;
  const spread = `The highest is ${(Math.max(...counted) / mean).toFixed(2)} times the mean of ${compact.format(mean)}.`;
  figure.querySelector('.spread')?.replaceChildren(idle ? `${spread} ${idle} of ${values.length} counted nothing.` : spread);
  const ramp = Object.assign(element('span', ''), { className: 'ramp' });
  const percent = (/** @type {number} */ share) => `${Math.round(100 * share)}%`;
  figure.querySelector('.end')?.replaceChildren(`−${percent(Math.min(range, 1))}`, ramp, `+${percent(range)}`);
}

/** @returns {void} */
function drawAll() {
  for (const figure of document.querySelectorAll('figure')) if (figure.dataset.maps) draw(figure);
}

document.addEventListener('kernel-selected', drawAll);
