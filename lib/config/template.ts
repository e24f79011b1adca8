export * from './model/template.js';
