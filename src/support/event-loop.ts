/**
 * Lets timers, signals and messages have a turn. Native and wasm ops block the event loop even when awaited. A message
 * comes sooner than a timer would, and is not held back in a hidden tab.
 */
export function nextTurn(): Promise<void> {
  const { port1, port2 } = new MessageChannel();
  return new Promise((resolve) => {
    port1.onmessage = () => {
      port1.close();
      resolve();
    };
    port2.postMessage(null);
  });
}
