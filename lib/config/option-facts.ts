export * from './model/option-facts.js';
