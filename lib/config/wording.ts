export * from './model/wording.js';
