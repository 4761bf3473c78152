/// Cuts `items` into stretches that each end once their sizes add up to `enough`.
pub fn chunks_of<T>(items: &[T], enough: usize, size: impl Fn(&T) -> usize) -> impl Iterator<Item = &[T]> {
    let mut filled = 0;
    items.chunk_by(move |item, _| {
        filled += size(item);
        filled < enough || std::mem::take(&mut filled) == 0
    })
}
