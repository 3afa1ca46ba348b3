//! The frames, byte for byte.

use wayside_frame::{Arrival, Can, CanFrame, Datagram, Error, PayloadReader, PayloadWriter, Sequence, Subject, Watch};

#[test]
fn a_subject_is_the_fnv_hash_of_its_name() {
    assert_eq!(Subject::of("foobar"), Subject(0x8594_4171_f739_67e8));
}

#[test]
fn datagrams_have_their_documented_bytes() {
    let subject = Subject(0x0807_0605_0403_0201);
    for (datagram, bytes) in [
        (
            Datagram::Event { subject, node: 0x0a09, sequence: 11, payload: b"hi" },
            &b"W\x01\x01\x02\x03\x04\x05\x06\x07\x08\x09\x0a\x0bhi"[..],
        ),
        (Datagram::Ask { subject }, b"W\x02\x01\x02\x03\x04\x05\x06\x07\x08"),
        (
            Datagram::Bound { subject, group: "239.255.87.2:8471".parse().unwrap() },
            b"W\x03\x01\x02\x03\x04\x05\x06\x07\x08\xef\xff\x57\x02\x17\x21",
        ),
    ] {
        assert_eq!((datagram.write(&mut [0; 32]), Datagram::read(bytes)), (Ok(bytes), Ok(datagram)));
        assert_eq!((datagram.write(&mut [0; 9]), Datagram::read(&bytes[..9])), (Err(Error::Long), Err(Error::Short)));
    }
    assert_eq!(Datagram::read(b"M-SEARCH * HTTP/1.1"), Err(Error::Foreign));
}

#[test]
fn can_frames_have_their_documented_bits() {
    let event = |priority, node, short, payload| Can::Event { priority, node, short, sequence: 9, payload };
    for (can, text) in [
        (event(255, 1, 2, &[0xAB][..]), "00004002#09AB"),
        (event(0, 127, 0x3FFF, &[]), "1FFFFFFF#09"),
        (Can::Ask { node: 3, subject: Subject(0x0807_0605_0403_0201) }, "1FE0C000#0102030405060708"),
        (Can::Bound { node: 0, tail: 0x0605_0403_0201, short: 0x1234 }, "1FE00001#0102030405063412"),
    ] {
        assert_eq!(can.write().unwrap().to_string(), text);
        assert_eq!(Can::read(&text.parse().unwrap()), Ok(can));
    }
    assert!(event(200, 127, 9, &[]).write().unwrap().id() < event(199, 0, 2, &[]).write().unwrap().id());
    for wrong in [event(0, 128, 2, &[]), event(0, 0, 0x4000, &[]), event(0, 0, 2, &[0; 8])] {
        assert_eq!(wrong.write(), Err(Error::Long));
    }
    for foreign in ["123#11", "00004002#R", "00004002##111", "20000004#0004000000000000", "00004002#1", "0000400é#"] {
        assert_eq!(foreign.parse::<CanFrame>(), Err(Error::Foreign));
    }
}

#[test]
fn a_payload_is_its_values_without_padding() -> Result<(), Error> {
    let mut buffer = [0; 300];
    let payload = PayloadWriter::new(&mut buffer).put(-2i16)?.put_text("é")?.put(true)?.finish();
    assert_eq!(payload, b"\xfe\xff\x02\xc3\xa9\x01");
    let input = &mut PayloadReader::new(payload);
    assert_eq!(
        (input.get()?, input.get_text()?, input.get()?, input.get::<u8>()),
        (-2i16, "é", true, Err(Error::Short))
    );
    assert_eq!(PayloadWriter::new(&mut buffer).put_text(&"x".repeat(256)).err(), Some(Error::Long));
    assert_eq!(PayloadReader::new(b"\x01\xff").get_text(), Err(Error::Text));
    Ok(())
}

#[test]
fn whatever_is_read_is_written_again_as_it_was() {
    let (mut random, mut read) = (fastrand::Rng::with_seed(1), 0);
    for _ in 0..10_000 {
        let bytes: Vec<_> =
            [b'W', random.u8(..5)].into_iter().chain((0..random.usize(..20)).map(|_| random.u8(..))).collect();
        if let Ok(datagram) = Datagram::read(&bytes) {
            read += 1;
            assert!(bytes.starts_with(datagram.write(&mut [0; 32]).unwrap()));
        }
        let frame = CanFrame::new(random.u32(..1 << 29) | 2, &bytes[..bytes.len().min(8)]).unwrap();
        assert_eq!((Can::read(&frame).unwrap().write(), frame.to_string().parse()), (Ok(frame), Ok(frame)));
    }
    assert!(read > 1000);
}

#[test]
fn omissions_doubles_and_restarts_are_told_apart() {
    let mut sequence = Sequence::default();
    let seen = [250, 251, 251, 254, 253, 1, 2, 0, 1, 100, 3].map(|number| match sequence.note(number) {
        Arrival::New { omitted } => i32::from(omitted),
        Arrival::Stale => -1,
    });
    assert_eq!(seen, [0, 0, -1, 2, -1, 2, 0, 0, 0, 98, 0]);
}

#[test]
fn a_silence_is_told_once_after_the_tolerated_omissions() {
    let mut watch = Watch::new(100, 2);
    assert!(!watch.has_missed(10_000));
    watch.heard(10_000);
    assert_eq!([10_349, 10_350, 20_000].map(|now_ms| watch.has_missed(now_ms)), [false, true, false]);
}
