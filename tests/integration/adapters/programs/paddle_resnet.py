import paddle

paddle.seed(0)
model = paddle.vision.models.resnet18(num_classes=4)
model.eval()
image = paddle.randn([1, 3, 32, 32])
expected = model(image)
result = paddle.jit.to_static(model, full_graph=False)(image)
print("same as eager:", bool(paddle.allclose(result, expected, atol=1e-4)))
