// For src/llm, which may import only src/http.
export { checkFunction, checkOptions, InvalidInput, show } from '../core/errors.js';
