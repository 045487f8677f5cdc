const target = document.getElementById("api");
SwaggerUIBundle({ url: target.dataset.schema, domNode: target, deepLinking: true, validatorUrl: null });
