//! Makes one vector of its rows' points.

use ruleoff_column::{Column, Lists, NO_ROW, Values};
use ruleoff_load::Reject;
use ruleoff_schema::{Date, DayCount, Type, counted};

use super::describe::{Factor, SecondAxis};
use super::gather::GatheredFile;
use super::kinds::axes_and_values;
use crate::classes::Measure;
use crate::tenor::Tenor;

/// A place's number, and the values there.
pub(super) type Point = (u32, [f64; 2]);

/// The places of all files for one date and measure, numbered in order of time.
pub(super) struct Places {
    measure: Measure,
    date: Date,
    /// By file, and its own number for a place.
    pub numbers: Vec<Vec<u32>>,
    /// By place: the first that is the same tenor, as `0.5` is to `6M`. [`NO_ROW`] for one that is no tenor, or is past.
    firsts: Vec<u32>,
    /// By axis and place: a label, or a risk weight.
    axes: [Column; 2],
}

/// The place of values that came without tenors.
const NOWHERE: u32 = 0;

/// A date that has passed has a wrong year or is a stale trade's, and would pass for the first vertex.
fn to_come(label: &str, date: Date) -> Option<Tenor> {
    Tenor::parse(label).filter(|tenor| !matches!(tenor, Tenor::On(day) if *day < date))
}

impl Places {
    pub fn new(files: &[GatheredFile], measure: Measure, date: Date) -> Places {
        // Two tenors are the same only if they are under either day count.
        let position = |label: Option<&str>| match (label, measure) {
            (None, _) => Some([f64::NEG_INFINITY; 2]),
            (Some(weight), Measure::Curvature) => weight.parse().ok().map(|weight| [weight; 2]),
            (Some(label), _) => to_come(label, date)
                .map(|tenor| [DayCount::Actual365, DayCount::Actual360].map(|count| tenor.years(date, count))),
        };
        let mut all = Vec::new();
        for (index, file) in files.iter().enumerate().filter(|(_, file)| file.measure == measure) {
            for (number, codes) in file.places.iter().enumerate().filter(|_| file.days.contains_key(&date)) {
                let labels = codes.map(|code| file.labels.get(code as usize).map(String::as_str));
                all.push((labels.map(|label| position(label).unwrap_or([f64::INFINITY; 2])), labels, index, number));
            }
        }
        all.sort_by(|a, b| (a.0, a.1).partial_cmp(&(b.0, b.1)).unwrap_or(std::cmp::Ordering::Equal));
        let mut numbers: Vec<Vec<u32>> = files.iter().map(|file| vec![NOWHERE; file.places.len()]).collect();
        let (mut firsts, mut labels) = (Vec::new(), Vec::new());
        for same_tenor in all.chunk_by(|a, b| a.0 == b.0) {
            let is_tenor = !same_tenor[0].0.as_flattened().contains(&f64::INFINITY);
            let first = if is_tenor { labels.len() as u32 } else { NO_ROW };
            for same_label in same_tenor.chunk_by(|a, b| a.1 == b.1) {
                same_label.iter().for_each(|&(.., file, number)| numbers[file][number] = labels.len() as u32);
                labels.push(same_label[0].1);
                firsts.push(first);
            }
        }
        let axes = [0, 1].map(|axis| match measure {
            Measure::Curvature => {
                let weights = labels.iter().map(|labels| position(labels[axis]).map_or(0.0, |weight| weight[0]));
                Column::new(Values::Double(weights.collect()), None)
            }
            _ => Column::from_texts(labels.iter().map(|labels| labels[axis])),
        });
        Places { measure, date, numbers, firsts, axes }
    }

    /// Leaves one point at each place, in order. The same points in any order give the same bits.
    pub fn settle(&self, points: &mut Vec<Point>, rows: usize, factor: &Factor) -> Result<(), Box<Reject>> {
        let (vertex_count, second_axis) = (factor.vertex_count, factor.second_axis);
        let (is_curvature, name) = (self.measure == Measure::Curvature, axes_and_values(self.measure)[0][0].1);
        if vertex_count == 0 && !is_curvature {
            points.iter_mut().for_each(|point| point.0 = NOWHERE);
        } else if points.iter().any(|point| point.0 == NOWHERE) {
            let (count, wanted) = (points.len(), vertex_count.max(1));
            let fault = match (rows, is_curvature) {
                (1, _) if count == wanted => return Ok(()),
                (1, _) if second_axis == SecondAxis::Optional && count * count == wanted => return Ok(()),
                (1, true) => {
                    Reject::new(format!("there are {count} values and no {name}"), "give a risk weight for each")
                }
                (1, false) => Reject::new(
                    format!(
                        "there is no {name}, and {} where the BCBS vertices need {wanted}",
                        counted(count, "value")
                    ),
                    "give the tenors, or a value for each vertex",
                ),
                _ => Reject::new(
                    format!(
                        "a row without {name} is a whole vector, and this one has {}",
                        counted(rows - 1, "other row")
                    ),
                    format!("remove the other rows, or give each its {name}"),
                ),
            };
            return Err(fault.into());
        }
        points.sort_unstable_by(|a, b| a.0.cmp(&b.0).then(a.1[0].total_cmp(&b.1[0])));
        if let Some(&(place, _)) = points.iter().find(|point| self.firsts[point.0 as usize] == NO_ROW) {
            let mut labels = self.axes.iter().filter_map(|axis| axis.text(place as usize));
            let label = labels.find(|label| to_come(label, self.date).is_none()).unwrap_or_default();
            if Tenor::parse(label).is_some() {
                let message = format!("the tenor {label} is before the row's date, {}", self.date);
                return Err(Reject::new(message, "correct it, or write 0 if it is due at once").into());
            }
            let hint = "write years as 0.5, a label such as 6M, 2W, 1Y6M or ON, or a date";
            return Err(Reject::new(format!("`{label}` is no tenor"), hint).into());
        }
        if second_axis != SecondAxis::Absent {
            let lacking = points.iter().filter(|point| self.axes[1].is_null(point.0 as usize)).count();
            if lacking > 0 && (second_axis == SecondAxis::Needed || lacking < points.len()) {
                let hint = "give it, or a value for each of its five vertices; a vector of the Type Inflation or Basis may \
                            leave it out of all its rows";
                return Err(Reject::new(
                    format!("there is no UnderlyingMaturity for {}", counted(lacking, "value")),
                    hint,
                )
                .into());
            }
        }
        let mut twice = None;
        points.dedup_by(|later, first| {
            let is_same = self.firsts[later.0 as usize] == self.firsts[first.0 as usize];
            if is_same {
                (first.1[0], twice) = (first.1[0] + later.1[0], Some(first.0));
            }
            is_same
        });
        match twice {
            Some(place) if is_curvature => {
                let weight = self.axes[0].shown(place as usize, Type::Double);
                Err(Reject::new(format!("the risk weight {weight} is sent twice"), "remove one of them").into())
            }
            Some(_) if points.iter().any(|point| !point.1[0].is_finite()) => {
                Err(Reject::new("its values add up to more than a double holds", "correct them").into())
            }
            _ => Ok(()),
        }
    }

    /// The stored columns of vectors whose points lie end to end, from each of `offsets` on.
    pub fn columns(&self, offsets: &[i32], points: &[Point]) -> Vec<(&'static str, Column)> {
        let ([axes, values], mut columns) = (axes_and_values(self.measure), Vec::new());
        for (&(name, _), axis) in axes.iter().zip(&self.axes) {
            let (mut own, mut places) = (vec![0], Vec::with_capacity(points.len()));
            for vector in offsets.windows(2).map(|ends| &points[ends[0] as usize..ends[1] as usize]) {
                if vector[0].0 != NOWHERE && !axis.is_null(vector[0].0 as usize) {
                    places.extend(vector.iter().map(|point| point.0));
                }
                own.push(places.len() as i32);
            }
            let is_placed: Vec<bool> = own.windows(2).map(|ends| ends[0] < ends[1]).collect();
            let items = Column::new(axis.take(&places).values().clone(), None);
            columns.push((name, Column::new(Values::List(Lists::new(own, items)), Some(is_placed.into()))));
        }
        for (index, &(name, _)) in values.iter().enumerate() {
            let items = Column::new(Values::Double(points.iter().map(|point| point.1[index]).collect()), None);
            columns.push((name, Column::new(Values::List(Lists::new(offsets.to_vec(), items)), None)));
        }
        columns
    }
}
