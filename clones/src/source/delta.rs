//! Git's delta encoding (see `gitformat-pack`), which gix reads but does not write.

const BLOCK: usize = 16;
const LONGEST_INSERT: usize = 0x7f;
const LONGEST_COPY: usize = 0xff_ffff;
/// Larger objects are sent whole, which bounds the table and keeps offsets within 32 bits.
const LARGEST: usize = 1 << 28;

/// Instructions that make `target` from `base`, if they are clearly shorter than `target`.
pub fn encode(base: &[u8], target: &[u8]) -> Option<Vec<u8>> {
    if base.len().max(target.len()) > LARGEST {
        return None;
    }
    let budget = target.len() / 4 * 3;
    let blocks = Blocks::of(base);
    let mut out = Vec::new();
    push_size(&mut out, base.len());
    push_size(&mut out, target.len());
    // All of `target` before `done` is encoded.
    let (mut done, mut at) = (0, 0);
    while let Some(block) = target[at..].first_chunk() {
        let Some(from) = blocks.find(block) else {
            at += 1;
            if out.len() + at - done > budget {
                return None;
            }
            continue;
        };
        let before = common(base[..from].iter().rev(), target[done..at].iter().rev());
        let after = common_prefix(&base[from..], &target[at..]);
        push_insert(&mut out, &target[done..at - before]);
        push_copy(&mut out, from - before, before + after);
        at += after;
        done = at;
    }
    push_insert(&mut out, &target[done..]);
    (out.len() <= budget).then_some(out)
}

/// Where the aligned blocks of a base are, by hash. Of two that collide, the first is kept.
struct Blocks<'a> {
    blocks: &'a [[u8; BLOCK]],
    table: Vec<u32>,
}

impl<'a> Blocks<'a> {
    fn of(base: &'a [u8]) -> Self {
        let (blocks, _) = base.as_chunks();
        let mut found = Self { blocks, table: vec![0; (2 * blocks.len()).next_power_of_two()] };
        let count = u32::try_from(blocks.len()).expect("the base is at most LARGEST");
        for (number, block) in (0..count).zip(blocks).rev() {
            let slot = found.slot(block);
            found.table[slot] = number;
        }
        found
    }

    fn find(&self, block: &[u8; BLOCK]) -> Option<usize> {
        let number = self.table[self.slot(block)] as usize;
        (self.blocks.get(number)? == block).then_some(number * BLOCK)
    }

    fn slot(&self, block: &[u8; BLOCK]) -> usize {
        const ODD: u128 = 0x9e37_79b9_7f4a_7c15_f39c_c060_5ced_c835;
        let hash = (u128::from_le_bytes(*block).wrapping_mul(ODD) >> 96) as u64;
        usize::try_from((hash * self.table.len() as u64) >> 32).expect("it is below the length")
    }
}

fn common<T: PartialEq>(a: impl Iterator<Item = T>, b: impl Iterator<Item = T>) -> usize {
    a.zip(b).take_while(|(a, b)| a == b).count()
}

fn common_prefix(a: &[u8], b: &[u8]) -> usize {
    let whole = BLOCK * common(a.as_chunks::<BLOCK>().0.iter(), b.as_chunks().0.iter());
    whole + common(a[whole..].iter(), b[whole..].iter())
}

fn push_size(out: &mut Vec<u8>, mut size: usize) {
    while size >= 0x80 {
        out.push(size.to_le_bytes()[0] | 0x80);
        size >>= 7;
    }
    out.push(size.to_le_bytes()[0]);
}

fn push_insert(out: &mut Vec<u8>, bytes: &[u8]) {
    for chunk in bytes.chunks(LONGEST_INSERT) {
        out.push(chunk.len().to_le_bytes()[0]);
        out.extend_from_slice(chunk);
    }
}

fn push_copy(out: &mut Vec<u8>, from: usize, length: usize) {
    for start in (0..length).step_by(LONGEST_COPY) {
        let offset = (from + start).to_le_bytes();
        let size = (length - start).min(LONGEST_COPY).to_le_bytes();
        let opcode = out.len();
        out.push(0x80);
        for (bit, &byte) in offset[..4].iter().chain(&size[..3]).enumerate() {
            if byte != 0 {
                out[opcode] |= 1 << bit;
                out.push(byte);
            }
        }
    }
}
