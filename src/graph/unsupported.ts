/** Says why a model cannot be compiled. Callers catch it and run the model op by op. */
export class Unsupported extends Error {}
