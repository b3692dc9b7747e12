// Sorting, searching and selecting in the kernel table, and the theme switch.

/** @type {(id: string) => HTMLElement} */
const byId = id => /** @type {HTMLElement} */ (document.getElementById(id));

const table = /** @type {HTMLTableElement} */ (byId('kernels'));
const search = /** @type {HTMLInputElement} */ (byId('search'));
const headers = [...table.rows[0].cells];
const body = table.tBodies[0];
const rows = [...body.rows];
const visibleRows = () => [...body.rows].filter(row => !row.hidden);
/** @type {HTMLTableRowElement | undefined} */
let selected;

/** @type {(row: HTMLTableRowElement | undefined) => void} */
function select(row) {
  if (!row || row === selected) return;
  selected?.removeAttribute('aria-current');
  selected?.removeAttribute('tabindex');
  selected = row;
  row.setAttribute('aria-current', 'true');
  // The table is one stop for the Tab key; arrows move within it.
  row.tabIndex = 0;
  byId('short-name').textContent = row.cells[0].textContent;
  byId('full-name').textContent = row.dataset.name ?? '';
  byId('long-name').hidden = row.dataset.name === row.cells[0].textContent;
  const template = /** @type {HTMLTemplateElement} */ (byId(`${row.dataset.key}-detail`) ?? byId('no-detail'));
  byId('cards').replaceChildren(template.content.cloneNode(true));
  document.dispatchEvent(new Event('kernel-selected'));
}

/** @type {(row: HTMLTableRowElement | undefined) => void} */
function choose(row) {
  if (!row) return;
  select(row);
  row.focus();
  history.replaceState(null, '', `#${row.dataset.key}`);
}

/** @type {(header: HTMLTableCellElement) => void} */
function sortBy(header) {
  const isText = header.classList.contains('text');
  const previous = header.getAttribute('aria-sort');
  const ascending = previous ? previous === 'descending' : isText;
  for (const other of headers) other.removeAttribute('aria-sort');
  header.setAttribute('aria-sort', ascending ? 'ascending' : 'descending');

  const { compare } = new Intl.Collator(undefined, { numeric: true });
  const keyed = rows.map(row => {
    const cell = row.cells[header.cellIndex];
    return { row, key: (isText ? cell.textContent : cell.dataset.value) ?? '' };
  });
  keyed.sort((a, b) => {
    // What is not known goes last, whichever the direction.
    if (!a.key || !b.key) return Number(!a.key) - Number(!b.key);
    return (isText ? compare(a.key, b.key) : Number(a.key) - Number(b.key)) * (ascending ? 1 : -1);
  });
  body.append(...keyed.map(({ row }) => row));
}

/** @returns {void} */
function filter() {
  const words = search.value.toLowerCase().split(/\s+/);
  for (const row of rows) {
    const labels = [...row.querySelectorAll('.text')].map(cell => cell.textContent);
    const text = [row.dataset.name, ...labels].join(' ').toLowerCase();
    row.hidden = !words.every(word => text.includes(word));
  }
  const visible = visibleRows();
  byId('matches').textContent = search.value ? `${visible.length} of ${rows.length} match` : '';
  if (selected?.hidden) select(visible[0]);
}

/** @returns {boolean} Whether the address names a kernel. */
function followAddress() {
  const row = rows.find(row => `#${row.dataset.key}` === location.hash);
  if (row?.hidden) search.value = '';
  select(row);
  filter();
  row?.scrollIntoView({ block: 'nearest' });
  return Boolean(row);
}

/** @returns {void} */
function enterDetail() {
  byId('detail').focus({ preventScroll: true });
  byId('detail').scrollIntoView();
}

for (const header of headers) header.addEventListener('click', () => sortBy(header));
for (const row of rows) {
  row.addEventListener('click', () => choose(row));
  row.cells[0].title = row.dataset.name?.slice(0, 400) ?? '';
}
body.addEventListener('keydown', event => {
  const visible = visibleRows();
  const at = visible.findIndex(row => row === selected);
  /** @type {Record<string, number>} */
  const targets = { ArrowDown: at + 1, ArrowUp: at - 1, PageDown: at + 10, PageUp: at - 10, Home: 0, End: Infinity };
  if (event.key === 'Enter') enterDetail();
  else if (event.key in targets) choose(visible[Math.max(0, Math.min(targets[event.key], visible.length - 1))]);
  else return;
  event.preventDefault();
});
search.addEventListener('input', filter);
search.addEventListener('keydown', event => {
  if (event.key !== 'ArrowDown' && event.key !== 'Enter') return;
  choose(visibleRows()[0]);
  event.preventDefault();
});
document.addEventListener('keydown', event => {
  if (event.key !== '/' || event.target === search) return;
  search.focus();
  event.preventDefault();
});
for (const link of document.querySelectorAll('.verdicts a')) {
  link.addEventListener('click', event => {
    event.preventDefault();
    history.replaceState(null, '', link.getAttribute('href'));
    followAddress();
    enterDetail();
  });
}
byId('theme').addEventListener('click', () => {
  const { dataset } = document.documentElement;
  const dark = dataset.theme ? dataset.theme === 'dark' : matchMedia('(prefers-color-scheme: dark)').matches;
  dataset.theme = dark ? 'light' : 'dark';
});
window.addEventListener('hashchange', followAddress);
if (!followAddress()) select(rows[0]);
