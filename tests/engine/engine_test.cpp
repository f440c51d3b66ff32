#include <malloc.h>

#include <atomic>
#include <cstring>
#include <numeric>
#include <thread>

#include "engine/models.h"
#include "engine/queue.h"
#include "engine/state.h"
#include "kiln/verify.h"
#include "support/close.h"
#include "support/random.h"

namespace kiln::test {
namespace {

const Shape usual = {1, 3, 12, 10};
const ShapeRange range = {.min = {1, 3, 4, 4}, .opt = usual, .max = {3, 3, 16, 20}};

TEST(Engine, RunsEveryShapeOfItsProfileBeforeAndAfterSaving) {
  const onnx::Model model = small_network();
  const Engine built = build(model, options_for(range));
  for (const Engine& engine : {built, load(built.serialize())}) {
    EXPECT_EQ(engine.inputs()[0].shape, (Shape{-1, 3, -1, -1}));
    EXPECT_EQ(engine.outputs()[0].shape, (Shape{-1, 5, -1, -1}));
    Context context(engine);
    for (const Shape& shape : {usual, range.max, Shape{2, 3, 6, 14}, range.min, usual}) {
      EXPECT_TRUE(all_close(context.run({picture(shape)}), expected(model, picture(shape))));
      EXPECT_EQ(context.prepare({shape})[0], (Shape{shape[0], 5, shape[2], shape[3]}));
    }
    EXPECT_EQ(context.profile(1).size(), context.layers().size());
    EXPECT_EQ(context.time(3).size(), 3);
  }
}

TEST(Engine, NamesWhatIsWrongWithAnInput) {
  Context context(build(small_network(), options_for(range)));
  const auto error_for = [&](const std::vector<Tensor>& inputs) { return error_of([&] { context.run(inputs); }); };
  EXPECT_HAS(error_for({picture({4, 3, 8, 8})}),
             "\"x\" has the shape 4x3x8x8, and the engine takes shapes from 1x3x4x4 to 3x3x16x20");
  EXPECT_HAS(error_for({picture({3, 8, 8})}), "has the shape 3x8x8");
  EXPECT_HAS(error_for({Tensor(DataType::uint8, usual)}), "has the type uint8, and the model takes float32");
  EXPECT_HAS(error_for({Tensor()}), "no tensor");
  EXPECT_HAS(error_for({}), "1 input (\"x\"), and was given 0");
  EXPECT_HAS(error_for({picture({1, 3, 5, 5})}), "\"both\"");
  EXPECT_EQ(error_for({picture(usual)}), "");
}

TEST(Engine, NamesWhatIsWrongWithAnOption) {
  const std::pair<BuildOptions, const char*> cases[] = {
      {{.device = "gpu"}, "auto, cpu, cuda"},
      {{.device = "cuda:99"}, "cannot use cuda:99"},
      {{.device = "cpu", .target = "sm_87"}, "is a GPU"},
      {{.target = "orin"}, "sm_87"},
      {{.shapes = {{"y", {.opt = usual}}}}, "inputs are \"x\""},
      {{.shapes = {{"", {.opt = {1, 4, 8, 8}}}}}, "which takes ?x3x?x?"},
      {{.shapes = {{"x", {.min = range.max, .opt = usual}}}}, "rising order"},
      {{.shapes = {{"x", {.min = {1, 3, 5, 5}, .opt = usual}}}, .effort = 0}, "at x=1x3x5x5"},
      {{.outputs = {"nowhere"}}, "nowhere"},
      {{.device = "cpu", .recipe = false}, "--no-recipe"},
      {{.effort = 4}, "from 0 to 3"}};
  for (const auto& entry : cases) EXPECT_HAS(error_of([&] { build(small_network(), entry.first); }), entry.second);
}

TEST(Engine, TakesAnOpenSizeFromTheMetadataAndSaysSo) {
  onnx::Model model = small_network();
  model.metadata = {{"imgsz", "[8, 12]"}};
  const Log log;
  EXPECT_EQ(build(model, options_for()).inputs()[0].shape, (Shape{1, 3, 8, 12}));
  EXPECT_HAS(log.text, "1x3x8x12");
}

TEST(Engine, KeepsTheChosenOutputsWhenRebuiltFromItsRecipe) {
  BuildOptions options = options_for({.opt = usual});
  options.outputs = {"sum", "x"};
  options.metadata = {{"key", "value"}};
  const std::vector<std::byte> file = build(small_network(), options).serialize();
  for (const Engine& engine :
       {Engine::build(file.data(), file.size(), options_for()), load(file, {.ignore_plans = true})}) {
    EXPECT_EQ(engine.metadata().at("key"), "value");
    EXPECT_EQ(engine.outputs()[0].shape, (Shape{1, 16, 12, 10}));
    EXPECT_TRUE(is_close(Context(engine).run({picture(usual)}).at(1), picture(usual), 0));
  }
}

TEST(Engine, RunsOnBuffersThatChange) {
  BuildOptions options = options_for({.opt = usual});
  options.device = "cpu";
  Context context(build(small_network(), options));
  for (const uint64_t seed : {1, 2}) {
    const Tensor input = picture(usual, seed);
    Tensor output(DataType::float32, context.prepare({usual})[0]);
    context.enqueue({input.data()}, {output.data()});
    EXPECT_TRUE(is_close(output, expected(small_network(), input)[0]));
    EXPECT_HAS(error_of([&] { context.enqueue({input.data()}, {nullptr}); }), "\"head\" is null");
  }
}

TEST(Engine, GivesABoundedOutputInTheCallersBuffer) {
  const Engine built = build(positive_elements(false), options_for());
  for (const Engine& engine : {built, load(built.serialize())}) {
    Context context(engine);
    EXPECT_EQ(context.prepare({{6}}), (std::vector<Shape>{{1, -1}, {6}}));
    EXPECT_EQ(context.output_bounds(), (std::vector<Shape>{{1, 6}, {6}}));
    const std::unique_ptr<Queue> queue = make_queue(EngineAccess::state_of(engine).device());
    const auto buffer = [&] { return queue->allocate_shared(6 * sizeof(float)); };
    const Queue::Memory x = buffer(), doubled = buffer(), negated = buffer();
    for (const std::vector<float>& expected : {std::vector<float>{2, 4, 6}, {}, {2, 4, 6, 8, 10, 12}}) {
      auto* const values = reinterpret_cast<float*>(x.host);
      std::iota(values, values + 6, static_cast<float>(expected.size()) - 5);
      context.execute({x.device}, {doubled.device, negated.device});
      EXPECT_EQ(context.output_shapes(), (std::vector<Shape>{{1, std::ssize(expected)}, {6}}));
      EXPECT_TRUE(std::equal(expected.begin(), expected.end(), reinterpret_cast<float*>(doubled.host)));
    }
  }
}

TEST(Engine, PlansWhatHasNoBoundWhenItIsReached) {
  const Engine built = build(positive_elements(true), options_for());
  for (const Engine& engine : {built, load(built.serialize())}) {
    Context context(engine);
    const auto doubled = [&](const std::vector<float>& x) {
      std::vector<Tensor> outputs = context.run({make_tensor({6}, x)});
      EXPECT_EQ(outputs[1].data<float>()[0], -x[0]);
      const std::vector<float> values = to_vector<float>(outputs[0]);
      std::memset(outputs[0].data(), 0, outputs[0].bytes());  // must not reach a kept stage
      return values;
    };
    for (int round = 0; round < 2; ++round) {
      EXPECT_EQ(doubled({1, -2, 3, 0, 5, -6}), (std::vector<float>{2, 6, 10}));
      EXPECT_EQ(doubled({4, -2, 2, 0, 1, -6}), (std::vector<float>{8, 4, 2}));
      EXPECT_EQ(doubled({-1, -2, -3, 0, -5, -6}), std::vector<float>());
    }
    EXPECT_EQ(engine.layers().back().tactic, "staged");
    EXPECT_EQ(context.profile(1).size(), engine.layers().size());
    EXPECT_HAS(error_of([&] { context.enqueue({}, {}); }), "use run()");
  }
}

TEST(Verify, PassesASoundEngineAndFindsWhereRoundingFirstExceedsATolerance) {
  const Engine engine = build(small_network(), options_for({.opt = usual}));
  EXPECT_TRUE(verify(engine).passed);
  const Verification strict = verify(engine, {.tolerance = 1e-12});
  EXPECT_FALSE(strict.passed);
  ASSERT_TRUE(strict.first_layer);
  EXPECT_HAS(strict.first_layer->name, "stem");
}

/// The heap's bytes in use. It is 0 under the sanitizers, which look for leaks themselves.
size_t heap_in_use() { return mallinfo2().uordblks + mallinfo2().hblkhd; }

TEST(LongRun, FourThreadsOverChangingShapesKeepTheirResultsAndTheirMemory) {
  constexpr int thread_count = 4;
  constexpr int runs_each = 25'000;
  BuildOptions options = options_for({.min = {1, 2, 2, 2}, .opt = {1, 2, 4, 4}, .max = {2, 2, 9, 9}});
  options.threads = 1;
  const Engine engine = build(one_convolution(), options);

  std::vector<Tensor> inputs;  // more shapes than the engine keeps plans for
  std::vector<Tensor> first_results;
  for (int i = 0; i < 128; ++i) {
    inputs.push_back(picture({1 + i / 64, 2, 2 + i / 8 % 8, 2 + i % 8}, i));
    first_results.push_back(Context(engine).run({inputs.back()})[0]);
    ASSERT_TRUE(is_close(first_results.back(), expected(one_convolution(), inputs.back())[0]));
  }

  std::vector<Context> contexts;
  for (int i = 0; i < thread_count; ++i) contexts.emplace_back(engine);
  std::atomic<int> changed = 0;
  const auto run_all = [&](int runs) {
    std::vector<std::thread> threads;
    for (int index = 0; index < thread_count; ++index) {
      threads.emplace_back([&, index] {
        Random random(index + runs);
        for (int run = 0; run < runs; ++run) {
          const int64_t i = random.integer(0, random.chance(0.02) ? std::ssize(inputs) - 1 : 7);
          const Tensor result = contexts[index].run({inputs[i]})[0];
          if (std::memcmp(result.data(), first_results[i].data(), result.bytes()) != 0) ++changed;
        }
      });
    }
    for (std::thread& thread : threads) thread.join();
  };
  run_all(runs_each / 10);
  const size_t settled = heap_in_use();
  run_all(runs_each);
  EXPECT_EQ(changed, 0);
  EXPECT_LE(heap_in_use(), settled + (256 << 10));
}

}  // namespace
}  // namespace kiln::test
