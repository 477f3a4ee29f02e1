/// Limits `v` to `lo..=hi`.
pub fn clamp(v: i32, lo: i32, hi: i32) -> i32 {
    v.max(lo).min(hi)
}

#[test]
fn keeps_a_value_within_its_limits() {
    assert_eq!([-5, 5, 15].map(|v| clamp(v, 0, 10)), [0, 5, 10]);
}
