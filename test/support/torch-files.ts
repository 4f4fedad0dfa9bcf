// Writes a PyTorch file again after a change to its pickled objects, as if a user had edited the model and saved it.
import { readFileSync } from 'node:fs';
import { unzipSync, zipSync } from 'fflate';
import { parsePickle, PERSISTENT, PythonObject } from '../../src/weights/pytorch/pickle.js';

function pickle(root) {
  const [chunks, memo] = [[], new Map()];
  const text = (content) => chunks.push(Buffer.from(content, 'latin1'));
  const number = (code, size, method, value) => {
    const bytes = Buffer.alloc(size);
    bytes[method](value);
    text(code);
    chunks.push(bytes);
  };
  const integer = (code, value) => number(code, 4, 'writeInt32LE', value);
  const name = (dotted) => text(`c${dotted.replace(/\.(\w+)$/, '\n$1')}\n`);
  const marked = (items, code) => (text('('), items.forEach(write), text(code));
  function write(value) {
    if (memo.has(value)) integer('j', memo.get(value));
    else if (typeof value === 'boolean') text(value ? '\x88' : '\x89');
    else if (typeof value === 'number') number('G', 8, 'writeDoubleBE', value);
    else if (typeof value === 'string') {
      integer('X', Buffer.byteLength(value));
      chunks.push(Buffer.from(value));
    } else if (typeof value === 'function') name(value.pythonName);
    else if (Array.isArray(value)) marked(value, 't');
    else if (value instanceof Map) {
      text('}');
      marked([...value].flat(), 'u');
    } else if (!(value instanceof PythonObject)) text('N');
    else if (value.type === PERSISTENT) marked(value.args, 'tQ');
    else {
      name(value.type);
      marked(value.args, 'tR');
      integer('r', memo.set(value, memo.size).size - 1);
      if (value.items.size > 0) marked([...value.items].flat(), 'u');
      if (value.state === undefined) return;
      write(value.state);
      text('b');
    }
  }
  text('\x80\x02');
  write(root);
  text('.');
  return Buffer.concat(chunks);
}

export function torchModule(type, attributes = {}, children = {}, tensors = {}) {
  const module = new PythonObject(type, []);
  const [_modules, _parameters] = [children, tensors].map((entries) => new Map(Object.entries(entries)));
  module.state = new Map(Object.entries({ ...attributes, _modules, _parameters }));
  return module;
}

const dictOf = (value) => value.items ?? value;

export const childrenOf = (module) => dictOf(module.state.get('_modules'));

/** `edit` gets the checkpoint, its model, a way to find a module by its path, and a way to make a float32 tensor. */
export function editedFile(path, edit) {
  const files = unzipSync(readFileSync(path));
  const pickleName = Object.keys(files).find((name) => name.endsWith('/data.pkl'));
  const root = parsePickle(files[pickleName]);
  const model = root.get('ema') ?? root.get('model');
  const tensor = (shape, valueAt) => {
    const key = `added${Object.keys(files).length}`;
    const strides = shape.map((_, axis) => shape.slice(axis + 1).reduce((a, b) => a * b, 1));
    const values = Float32Array.from({ length: shape[0] * strides[0] }, (_, index) => valueAt(index));
    files[pickleName.replace('data.pkl', `data/${key}`)] = new Uint8Array(values.buffer);
    const storageClass = Object.assign(() => {}, { pythonName: 'torch.FloatStorage' });
    const storage = new PythonObject(PERSISTENT, ['storage', storageClass, key, 'cpu', values.length]);
    return new PythonObject('torch._utils._rebuild_tensor_v2', [storage, 0, shape, strides]);
  };
  const at = (dotted) => dotted.split('.').reduce((module, name) => childrenOf(module).get(name), model);
  edit({ root, model, at, tensor });
  return zipSync({ ...files, [pickleName]: pickle(root) }, { level: 0 });
}

/** Puts a node after another, and makes the later nodes read it in that one's place. */
export function insertNode(model, after, node) {
  const nodes = childrenOf(childrenOf(model).get('model'));
  const list = [...nodes.values()];
  const shifted = (source) => (Array.isArray(source) ? source.map(shifted) : source + Number(source >= after));
  for (const { state } of list) state.set('f', shifted(state.get('f')));
  node.state.set('f', -1);
  list.toSpliced(after + 1, 0, node).forEach((module, index) => nodes.set(String(index), module));
}

/** A fused Conv without an activation, which gives its input. */
export function identityConv(channels, tensor) {
  const sizes = { in_channels: channels, out_channels: channels, kernel_size: [1, 1], stride: [1, 1] };
  const conv = torchModule(
    'torch.nn.modules.conv.Conv2d',
    { ...sizes, padding: [0, 0], dilation: [1, 1] },
    {},
    {
      weight: tensor([channels, channels, 1, 1], (index) => Number(index % (channels + 1) === 0)),
      bias: tensor([channels], () => 0),
    },
  );
  const act = torchModule('torch.nn.modules.linear.Identity');
  return torchModule('ultralytics.nn.modules.conv.Conv', {}, { conv, act });
}
