# The Criteo click logs: tab-separated, with no header. Copy this file beside them, or pass --data.
version: 1
data:
  train: "train.txt"
  label: clicked
  format: csv
  delimiter: "\t"
  names: [clicked, I1, I2, I3, I4, I5, I6, I7, I8, I9, I10, I11, I12, I13,
    C1, C2, C3, C4, C5, C6, C7, C8, C9, C10, C11, C12, C13,
    C14, C15, C16, C17, C18, C19, C20, C21, C22, C23, C24, C25, C26]
features:
  I1: {group: ad, kind: number}
  I2: {group: ad, kind: number}
  I3: {group: ad, kind: number}
  I4: {group: ad, kind: number}
  I5: {group: ad, kind: number}
  I6: {group: ad, kind: number}
  I7: {group: ad, kind: number}
  I8: {group: ad, kind: number}
  I9: {group: ad, kind: number}
  I10: {group: ad, kind: number}
  I11: {group: ad, kind: number}
  I12: {group: ad, kind: number}
  I13: {group: ad, kind: number}
  C1: {group: ad, kind: id}
  C2: {group: ad, kind: id}
  C3: {group: ad, kind: id}
  C4: {group: ad, kind: id}
  C5: {group: ad, kind: id}
  C6: {group: ad, kind: id}
  C7: {group: ad, kind: id}
  C8: {group: ad, kind: id}
  C9: {group: ad, kind: id}
  C10: {group: ad, kind: id}
  C11: {group: ad, kind: id}
  C12: {group: ad, kind: id}
  C13: {group: ad, kind: id}
  C14: {group: ad, kind: id}
  C15: {group: ad, kind: id}
  C16: {group: ad, kind: id}
  C17: {group: ad, kind: id}
  C18: {group: ad, kind: id}
  C19: {group: ad, kind: id}
  C20: {group: ad, kind: id}
  C21: {group: ad, kind: id}
  C22: {group: ad, kind: id}
  C23: {group: ad, kind: id}
  C24: {group: ad, kind: id}
  C25: {group: ad, kind: id}
  C26: {group: ad, kind: id}
model: {kind: coarse}
train: {epochs: 1}
