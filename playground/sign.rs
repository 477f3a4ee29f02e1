/// Returns -1, 0 or 1.
pub fn sign(v: i32) -> i32 {
    i32::from(v >= 0) - i32::from(v < 0)
}

#[test]
fn zero_has_no_sign() {
    assert_eq!([-3, 0, 3].map(sign), [-1, 0, 1]);
}
