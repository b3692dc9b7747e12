//! The compiled evaluator against a naive one, and the parsers against noise.

use std::collections::BTreeMap;

use rcap_expr::{
    Column, Constants, CounterInput, DefinitionFile, Definitions, Dimension, DivZero, Offer, Options, Program, Shape,
};

use crate::files;
use crate::support::{Dispatch, Random, close};

const DIMENSIONS: [Dimension; 3] = [Dimension::Xcc, Dimension::Se, Dimension::Instance];
const COUNTERS: [(&str, [u32; 3]); 5] =
    [("A", [2, 3, 5]), ("B", [2, 3, 5]), ("C", [2, 3, 1]), ("D", [2, 1, 1]), ("E", [1, 1, 1])];

/// Cells by their coordinates, with 0 along an absent dimension.
type Grid = BTreeMap<[u32; 3], f64>;

enum Tree {
    Number(f64),
    Counter(usize),
    Binary(char, Box<Tree>, Box<Tree>),
    Reduce(&'static str, Option<usize>, Box<Tree>),
    Select(usize, u32, u32, Box<Tree>),
}

fn grow(random: &mut Random, depth: usize) -> Tree {
    let child = |random: &mut Random| Box::new(grow(random, depth - 1));
    match random.below(if depth == 0 { 3 } else { 10 }) {
        0 => Tree::Number(random.pick(&[0.0, 0.5, 3.0, 1e3])),
        1 | 2 => Tree::Counter(random.below(COUNTERS.len())),
        3..=6 => Tree::Binary(random.pick(&['+', '-', '*', '/']), child(random), child(random)),
        7 | 8 => {
            let over = random.pick(&[None, None, Some(0), Some(1), Some(2)]);
            Tree::Reduce(random.pick(&["sum", "min", "max", "avr"]), over, child(random))
        }
        _ => Tree::Select(random.below(3), random.pick(&[0, 0, 1]), random.pick(&[0, 1, 3]), child(random)),
    }
}

fn text(tree: &Tree) -> String {
    let name = |dimension: usize| DIMENSIONS[dimension].formula_name();
    match tree {
        Tree::Number(number) => number.to_string(),
        Tree::Counter(counter) => COUNTERS[*counter].0.into(),
        Tree::Binary(operator, left, right) => format!("({} {operator} {})", text(left), text(right)),
        Tree::Reduce(op, None, inner) => format!("reduce({},{op})", text(inner)),
        Tree::Reduce(op, Some(over), inner) => format!("reduce({},{op},[{}])", text(inner), name(*over)),
        Tree::Select(along, from, to, inner) => format!("select({},[{}=[{from}:{to}]])", text(inner), name(*along)),
    }
}

fn indices(grid: &Grid, dimension: usize) -> std::collections::BTreeSet<u32> {
    grid.keys().map(|key| key[dimension]).collect()
}

/// `None` is an error. `summed` is table semantics with no dimension kept.
fn naive(tree: &Tree, counters: &[Grid], summed: bool, by_zero: f64) -> Option<Grid> {
    Some(match tree {
        Tree::Number(number) => Grid::from([([0; 3], *number)]),
        Tree::Counter(counter) if summed => Grid::from([([0; 3], counters[*counter].values().sum())]),
        Tree::Counter(counter) => counters[*counter].clone(),
        Tree::Binary(operator, left, right) => {
            let (left, right) = (naive(left, counters, summed, by_zero)?, naive(right, counters, summed, by_zero)?);
            let alike = (0..3).all(|at| indices(&left, at).len() == indices(&right, at).len());
            (alike || left.len() == 1 || right.len() == 1).then_some(())?;
            let pairs = left.values().cycle().zip(right.values().cycle());
            let values = pairs.map(|(a, b)| match operator {
                '+' => a + b,
                '-' => a - b,
                '*' => a * b,
                _ if *b == 0.0 => by_zero,
                _ => a / b,
            });
            if left.len() == 1 { &right } else { &left }.keys().copied().zip(values).collect()
        }
        Tree::Reduce(op, over, inner) => {
            let mut groups: BTreeMap<[u32; 3], Vec<f64>> = BTreeMap::new();
            for (key, value) in naive(inner, counters, false, by_zero)? {
                let key = std::array::from_fn(|at| if over.is_none_or(|over| over == at) { 0 } else { key[at] });
                groups.entry(key).or_default().extend((!value.is_nan()).then_some(value));
            }
            let fold = |values: Vec<f64>| match *op {
                _ if values.is_empty() => f64::NAN,
                "sum" => values.iter().sum(),
                "avr" => values.iter().sum::<f64>() / values.len() as f64,
                "min" => values.into_iter().fold(f64::MAX, f64::min),
                _ => values.into_iter().fold(f64::MIN, f64::max),
            };
            groups.into_iter().map(|(key, values)| (key, fold(values))).collect()
        }
        Tree::Select(along, from, to, inner) => {
            let mut grid = naive(inner, counters, false, by_zero)?;
            grid.retain(|key, _| (from..=to).contains(&&key[*along]));
            let last_one = indices(&grid, *along).len() == 1;
            let moved = |key: [u32; 3]| std::array::from_fn(|at| if last_one && at == *along { 0 } else { key[at] });
            Some(grid.into_iter().map(|(key, value)| (moved(key), value)).collect())
                .filter(|grid: &Grid| !grid.is_empty())?
        }
    })
}

#[test]
fn the_compiled_evaluator_agrees_with_a_naive_one() {
    // Enough rows and formulas for several blocks in one batch.
    const ROWS: usize = 70;
    let shapes = COUNTERS.map(|(_, extents)| Shape::new(DIMENSIONS.into_iter().zip(extents)).unwrap());
    let key = |shape: &Shape, cell| DIMENSIONS.map(|dimension| shape.coordinate(cell, dimension).unwrap_or(0));
    let mut valid = 0;
    for seed in 0..12 {
        let mut random = Random(seed);
        let (summed, zero, with_totals) = (seed & 1 == 1, seed & 2 == 2, seed & 4 == 4);
        let trees: Vec<Tree> = (0..250).map(|_| grow(&mut random, 4)).collect();
        let names: Vec<String> = (0..trees.len()).map(|at| format!("m{at}")).collect();
        let mut definitions = Definitions::empty("");
        names.iter().zip(&trees).for_each(|(name, tree)| definitions.define(name, &text(tree)).unwrap());

        let raw =
            shapes.each_ref().map(|shape| Vec::from_iter((0..ROWS * shape.cells()).map(|_| random.below(6) as u64)));
        let offer = if with_totals { Offer::cells_and_total } else { Offer::cells };
        let offers: Vec<_> =
            COUNTERS.iter().zip(&shapes).map(|((name, _), shape)| offer(name.to_string(), shape.clone())).collect();
        let options = if summed { Options::table() } else { Options::grid() };
        let options = options.div_zero(if zero { DivZero::Zero } else { DivZero::Null });
        let program = Program::compile(&definitions, &names, &offers, &Constants::default(), &options);
        let totals: Vec<Vec<f64>> = raw
            .iter()
            .map(|all| all.chunks(all.len() / ROWS).map(|row| row.iter().sum::<u64>() as f64).collect())
            .collect();
        let columns = program.inputs().iter().map(|input| match input.needs_cells {
            true => Column::Counts(&raw[input.offer]),
            false => Column::Values(&totals[input.offer]),
        });
        let results = program.evaluate(&columns.collect::<Vec<_>>(), ROWS).unwrap();

        for row in [0, 33, ROWS - 1] {
            let grid = |(shape, all): (&Shape, &Vec<u64>)| {
                (0..shape.cells()).map(|cell| (key(shape, cell), all[row * shape.cells() + cell] as f64)).collect()
            };
            let counters: Vec<Grid> = shapes.iter().zip(&raw).map(grid).collect();
            for ((tree, metric), values) in trees.iter().zip(program.metrics()).zip(&results) {
                let expected = naive(tree, &counters, summed, if zero { 0.0 } else { f64::NAN });
                assert_eq!(metric.is_ok(), expected.is_some(), "{}: {metric:?}", text(tree));
                let (Ok(metric), Some(expected)) = (metric, expected) else { continue };
                assert_eq!(metric.shape.cells(), expected.len(), "{}", text(tree));
                for (cell, (place, value)) in expected.iter().enumerate() {
                    let ours = values[row * expected.len() + cell];
                    assert!(
                        key(&metric.shape, cell) == *place && close(ours, *value, 1e-9),
                        "{}: {ours} {value}",
                        text(tree)
                    );
                }
                valid += 1;
            }
        }
    }
    assert!(valid > 5000, "{valid}");
}

/// A few characters replaced, dropped or added.
fn damaged(text: &str, random: &mut Random) -> String {
    let noise: Vec<char> = "()[]{}<>,:=+-*/.\"'#&!|% \t\n\r\0e09A_é𝛑\u{feff}".chars().collect();
    let mut chars: Vec<char> = text.chars().collect();
    for _ in 0..=random.below(3) {
        let at = random.below(chars.len() + 1);
        let end = chars.len().min(at + random.pick(&[0, 1, 1, 5, 1000]));
        chars.splice(at..end, (0..random.below(3)).map(|_| random.pick(&noise)));
    }
    chars.into_iter().collect()
}

#[test]
fn no_text_makes_a_parser_panic() {
    let mut random = Random(7);
    let dispatch = Dispatch { definitions: Definitions::empty(""), ..Dispatch::on("") }.total("A", 1.0);
    let mut refused = 0;
    for _ in 0..20_000 {
        let formula = damaged(&text(&grow(&mut random, 3)), &mut random);
        refused +=
            dispatch.evaluate(&formula, &Options::table()).map_or_else(|error| error.to_string().len().min(1), |_| 0);
    }
    assert!((10_000..20_000).contains(&refused));

    let inputs = ["pmc: A B:device=1\ngpu: 0\n", "jobs:\n- pmc: [A]\n  kernel_iteration_range: '[1-2]'\n"];
    for _ in 0..3000 {
        let text = damaged(random.pick(&[files::SCHEMA, files::KEYED, files::XML, files::NATIVE]), &mut random);
        if let Ok(file) = DefinitionFile::parse(&text, "f") {
            let mut definitions = Definitions::empty("gfx942");
            definitions.add_file(&file);
            let _ = (definitions.explain("ALL", &Constants::default()), definitions.plan(&["ALL"]));
        }
        let _ = CounterInput::parse(&damaged(random.pick(&inputs), &mut random), "f");
    }
}
